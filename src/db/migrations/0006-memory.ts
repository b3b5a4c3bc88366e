export const memory: string = `
SELECT;
`;
