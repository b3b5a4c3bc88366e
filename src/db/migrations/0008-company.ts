export const company: string = `
SELECT;
`;
