export const graphs: string = `
SELECT;
`;
